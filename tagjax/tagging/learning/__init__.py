"""What `tagjax.learn` is built from: item identity, feedback, and the state in a model file."""
