"""MiniGrid memory tasks, with a DreamerV3 and a PPO-LSTM that play them."""
