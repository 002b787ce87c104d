"""The default model: scorers propose and describe candidate tags, and a network ranks them."""
