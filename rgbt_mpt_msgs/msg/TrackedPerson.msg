# The bits of position_sources.
uint8 SOURCE_FLOOR=1
uint8 SOURCE_BODY_SIZE=2
uint8 SOURCE_DEPTH_IMAGE=4
uint8 SOURCE_LASER_SCAN=8
uint8 SOURCE_POINT_CLOUD=16

# The track ID. It is never reused for another track.
uint64 id
# The bounding box in the reference image, and in the source image.
Box box
Box source_box
float32 score
# Seconds since the track started.
float32 age
# True if a detection in this frame updated the box; false if the box is predicted.
bool seen
# True if the last detection pass had no match for the track. On a fast camera the detector skips
# frames, and in those both seen and missed can be false.
bool missed

# True if that edge of the box is the border of the camera's view, not the person's outline.
bool cut_left
bool cut_top
bool cut_right
bool cut_bottom

# Radians from the camera's axis, positive to the left. NaN unless has_bearing.
bool has_bearing
float32 bearing

# The point on the floor under the person (at the camera's height, if that height is unknown), in
# TrackedPersons.position_frame. Meters and seconds; row-major covariances. NaN unless has_position.
bool has_position
geometry_msgs/Point position
float64[9] position_covariance
geometry_msgs/Vector3 velocity
float64[9] velocity_covariance
# The sources that were fused into the latest range measurement. 0 unless has_position.
uint8 position_sources
