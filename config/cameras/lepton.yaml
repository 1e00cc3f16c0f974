# FLIR Lepton 3 on PureThermal. If telemetry is enabled, two rows of it follow the image.
picture_rows: 120
thermal_fov_deg: 57
