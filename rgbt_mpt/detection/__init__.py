"""From an image to people's boxes."""
