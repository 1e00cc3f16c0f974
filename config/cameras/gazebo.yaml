# Gazebo's thermal camera.
polarity: white_hot
