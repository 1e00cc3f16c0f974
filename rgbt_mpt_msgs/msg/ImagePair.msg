# One channel in the camera's own units; a higher value is warmer.
sensor_msgs/Image thermal
# The encoding that the driver published.
string thermal_form
# The RGB frame nearest in time, as JPEG. Its data is empty without such a frame or a valid rig.
sensor_msgs/CompressedImage rgb
# Its sizes are 0 if there is no rig.
Rig rig
# Pairs are published in bursts of consecutive frames, which share this index.
uint64 burst
bool last_of_burst
