"""The labelled texts that are nearest to a given one."""
