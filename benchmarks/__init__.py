"""Speed, memory and accuracy, each as a ratio or figure beside its target."""
