"""Online calibration and learning on a robot, without ROS."""
