# Settings for all nodes; each node takes those that it uses. docs/reference.md lists every setting.
/**:
  ros__parameters:
    mode: auto              # or rgb, thermal, fused
    # preset: lepton        # a file name in config/cameras
    # fixed_frame: odom     # the TF frame of the positions
    # camera_height_m: 0.5  # for positions without TF
    # camera_pitch_deg: 0.0
    # dark_level: 50.0      # raise it to switch to thermal earlier
