"""From texts to results: inference, the decision and rendering."""
