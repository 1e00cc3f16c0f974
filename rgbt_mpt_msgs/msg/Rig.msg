# Width and height.
uint32[2] rgb_size
uint32[2] thermal_size
# The homography, row-major.
float64[9] rgb_to_thermal
# Seconds: the thermal stamp minus the RGB stamp of the same instant.
float64 thermal_delay
# The other fields of rig.yaml (intrinsics, parallax, measured error), as a JSON object.
string details
