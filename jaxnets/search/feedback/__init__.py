"""Improvement of an index from relevance judgements or clicks."""
