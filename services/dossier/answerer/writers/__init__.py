"""Who words the answer: the answer model, or the extractive writer where there is none."""
