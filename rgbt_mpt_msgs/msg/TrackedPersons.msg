# An empty list means that nobody is within bounds.
string STATUS_OK=ok
# The only available image is of poor quality.
string STATUS_DEGRADED=degraded
# No camera is usable. An empty list then does not mean that nobody is there.
string STATUS_BLIND=blind

# The stamp of the source image, and the frame_id of the reference image.
std_msgs/Header header
# The same instant in ROS time, corrected for the clock offset of the driver.
builtin_interfaces/Time ros_stamp

# The camera that the source image came from: rgb or thermal.
string source
# The camera whose pixels the boxes are in, rgb or thermal, and its image size.
string reference
uint32 width
uint32 height

# The camera whose detections were used: rgb, thermal, fused or none.
string camera
string status
# Why a camera is not used, such as "rgb: dark".
string reason

# The TF frame of the positions; empty if no person has one.
string position_frame
TrackedPerson[] persons

# The region that the camera in use observes, in pixels of the reference image. It is smaller than
# that image while a narrower thermal camera is in use, and has no area while the status is blind.
Box bounds
