"""Following one person, without ROS: target state, heading and the navigation goal."""
