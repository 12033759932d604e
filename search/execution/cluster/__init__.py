"""Starting Ray, and sharing its resources among trials."""
