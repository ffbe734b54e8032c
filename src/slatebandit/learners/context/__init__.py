"""What each item will earn from this visitor: a model of the features on both sides."""
