# colcon does not look inside a directory that has a package.xml.
build:
  base-paths: [., rgbt_mpt_msgs]
