# Merge these entries into your Nav2 parameter file. They follow Jazzy's nav2_params.yaml, and
# docs/nav2.md explains them. Under a namespace, prefix the topics that start with a slash.

local_costmap:
  local_costmap:
    ros__parameters:
      plugins: ["obstacle_layer", "inflation_layer"]
      # One 2D layer for both sources, so that the scan clears the cells that a person has left.
      obstacle_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        observation_sources: scan persons
        scan:
          topic: /scan
          data_type: "LaserScan"
          max_obstacle_height: 2.0
          marking: true
          clearing: true
        persons:
          topic: /persons/points
          data_type: "PointCloud2"
          # Without it, obstacle_max_range is measured from the origin of the cloud's frame, odom.
          sensor_frame: base_link
          max_obstacle_height: 2.0
          obstacle_max_range: 2.5
          marking: true
          clearing: false

collision_monitor:
  ros__parameters:
    observation_sources: ["scan", "persons"]
    persons:
      type: "pointcloud"
      topic: "persons/points"
      min_height: 0.1
      max_height: 2.0
      # The cloud is not published while the tracker is blind, so the robot then stops.
      source_timeout: 1.0
      enabled: true

# Jazzy and Lyrical only.
following_server:
  ros__parameters:
    fixed_frame: odom
    base_frame: base_link
    desired_distance: 1.0
    detection_timeout: 1.0
    skip_orientation: true
    search_by_rotating: false
    controller:
      use_collision_detection: false
      v_linear_max: 0.5
