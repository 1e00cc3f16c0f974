# Pixels, from the top left corner of the image. A box may reach outside the image.
float32 left
float32 top
float32 width
float32 height
