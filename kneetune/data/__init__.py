"""Readers -> one table of exams -> splits -> cached arrays -> augmented batches."""
