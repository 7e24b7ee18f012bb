"""From labelled texts to a checkpoint. `procedure.py` is the way in."""
