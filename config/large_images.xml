<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS drops large images in the publisher's default shared-memory segment of 512 kB.
     Start the camera driver with FASTRTPS_DEFAULT_PROFILES_FILE set to this file.

     The profile declares no network transport. rmw_fastrtps adds to the transports of a profile,
     so a UDP transport here would defeat ROS_LOCALHOST_ONLY=1 on Humble. Fast DDS sends through
     the first shared-memory transport, and puts the built-in transports after this one. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>true</useBuiltinTransports>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
