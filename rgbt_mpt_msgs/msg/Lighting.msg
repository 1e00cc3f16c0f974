# The header of the classified image.
std_msgs/Header header
# Whether the RGB camera can detect people.
bool usable
# From 0 to 1; the threshold is 0.5.
float32 score
# lit, dark, glare, no contrast or noisy.
string reason
