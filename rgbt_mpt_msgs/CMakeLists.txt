cmake_minimum_required(VERSION 3.16)
project(rgbt_mpt_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  action/Train.action
  msg/Box.msg
  msg/FollowState.msg
  msg/ImagePair.msg
  msg/Lighting.msg
  msg/Model.msg
  msg/ModelFile.msg
  msg/Rig.msg
  msg/TrackedPerson.msg
  msg/TrackedPersons.msg
  srv/Follow.srv
  DEPENDENCIES builtin_interfaces geometry_msgs sensor_msgs std_msgs
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
