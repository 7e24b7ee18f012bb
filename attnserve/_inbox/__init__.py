"""From texts without labels to labelled rows: choosing them, and having them labelled."""
