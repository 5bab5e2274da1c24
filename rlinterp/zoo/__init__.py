"""Networks and training tools that plugins share. No engine imports this package."""
