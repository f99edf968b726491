"""The loop behind `fit`. It is handed batches, a loss and a schedule, and knows no model."""
