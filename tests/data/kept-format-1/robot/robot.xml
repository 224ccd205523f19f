<mujoco model="robot">
  <compiler angle="radian" />
  <asset />
  <worldbody>
    <body name="n0">
      <freejoint />
      <body name="n1" pos="0 0 0" quat="1 0 0 0">
        <joint name="n1" pos="0 0 0" axis="0 0 1" range="-2 2" />
        <body name="n2" pos="0 0 0.4" quat="1 0 0 0">
          <joint name="n2" pos="0 0 0" axis="0 0 1" range="-2 2" />
          <body name="n3" pos="0 0 0.03" quat="1 0 0 0">
            <joint name="n3" pos="0 0 0" axis="0 1 0" range="-2 2" />
            <inertial pos="0 0 0.05" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
            <geom type="capsule" size="0.03 0.035" pos="0 0 0.05" quat="0 1 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
          </body>
          <inertial pos="0 0 0" mass="0.3" fullinertia="0.001200001 0.001200001 0.001200001 0 0 0" />
        </body>
        <body name="n10" pos="0 0.2 0.3" quat="1 0 0 0">
          <joint name="n10" pos="0 0 0" axis="0 1 0" range="-2 2" />
          <body name="n11" pos="0 0 0" quat="1 0 0 0">
            <joint name="n11" pos="0 0 0" axis="1 0 0" range="-2 2" />
            <body name="n12" pos="0 0 0" quat="1 0 0 0">
              <joint name="n12" pos="0 0 0" axis="0 0 -1" range="-2 2" />
              <body name="n13" pos="0 0 -0.2" quat="1 0 0 0">
                <joint name="n13" pos="0 0 0" axis="0 1 0" range="-2 2" />
                <inertial pos="0 0 -0.125" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
                <geom type="capsule" size="0.03 0.0875" pos="0 0 -0.125" quat="1 0 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
              </body>
              <inertial pos="0 0 -0.1" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
              <geom type="capsule" size="0.03 0.07" pos="0 0 -0.1" quat="1 0 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
            </body>
            <inertial pos="0 0 0" mass="0.5" fullinertia="0.002000001 0.002000001 0.002000001 0 0 0" />
          </body>
          <inertial pos="0 0 0" mass="0.5" fullinertia="0.002000001 0.002000001 0.002000001 0 0 0" />
        </body>
        <body name="n20" pos="0 -0.2 0.3" quat="1 0 0 0">
          <joint name="n20" pos="0 0 0" axis="0 1 0" range="-2 2" />
          <body name="n21" pos="0 0 0" quat="1 0 0 0">
            <joint name="n21" pos="0 0 0" axis="1 0 0" range="-2 2" />
            <body name="n22" pos="0 0 0" quat="1 0 0 0">
              <joint name="n22" pos="0 0 0" axis="0 0 -1" range="-2 2" />
              <body name="n23" pos="0 0 -0.2" quat="1 0 0 0">
                <joint name="n23" pos="0 0 0" axis="0 1 0" range="-2 2" />
                <inertial pos="0 0 -0.125" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
                <geom type="capsule" size="0.03 0.0875" pos="0 0 -0.125" quat="1 0 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
              </body>
              <inertial pos="0 0 -0.1" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
              <geom type="capsule" size="0.03 0.07" pos="0 0 -0.1" quat="1 0 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
            </body>
            <inertial pos="0 0 0" mass="0.5" fullinertia="0.002000001 0.002000001 0.002000001 0 0 0" />
          </body>
          <inertial pos="0 0 0" mass="0.5" fullinertia="0.002000001 0.002000001 0.002000001 0 0 0" />
        </body>
        <inertial pos="0 0 0" mass="5" fullinertia="0.020000001 0.020000001 0.020000001 0 0 0" />
      </body>
      <body name="n4" pos="0 0.1 -0.1" quat="1 0 0 0">
        <joint name="n4" pos="0 0 0" axis="0 1 0" range="-2 2" />
        <body name="n5" pos="0 0 0" quat="1 0 0 0">
          <joint name="n5" pos="0 0 0" axis="1 0 0" range="-2 2" />
          <body name="n6" pos="0 0 0" quat="1 0 0 0">
            <joint name="n6" pos="0 0 0" axis="0 0 1" range="-2 2" />
            <body name="n7" pos="0 0 -0.3" quat="1 0 0 0">
              <joint name="n7" pos="0 0 0" axis="0 1 0" range="0.05 2.4" />
              <body name="n8" pos="0 0 -0.3" quat="1 0 0 0">
                <joint name="n8" pos="0 0 0" axis="0 1 0" range="-1 1" />
                <body name="n9" pos="0 0 0" quat="1 0 0 0">
                  <joint name="n9" pos="0 0 0" axis="1 0 0" range="-0.4 0.4" />
                  <inertial pos="0 0 0" mass="0.6" fullinertia="0.002400001 0.002400001 0.002400001 0 0 0" />
                  <geom type="box" size="0.1 0.04 0.01" pos="0.03 0 -0.04" quat="1 0 0 0" contype="2" conaffinity="3" name="box1" rgba="0.5 0.5 0.5 1" />
                  <geom type="capsule" size="0.04" fromto="-0.03 0 -0.01 0.09 0 -0.01" name="simgym_left_foot" group="3" contype="0" conaffinity="0" />
                </body>
                <inertial pos="0 0 0" mass="0.1" fullinertia="0.000400001 0.000400001 0.000400001 0 0 0" />
              </body>
              <inertial pos="0 0 -0.15" mass="2" fullinertia="0.008000001 0.008000001 0.008000001 0 0 0" />
              <geom type="capsule" size="0.03 0.105" pos="0 0 -0.15" quat="1 0 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
              <geom type="capsule" size="0.036" fromto="0 0 -0.045 0 0 -0.24" name="simgym_left_shin" group="3" contype="0" conaffinity="0" />
            </body>
            <inertial pos="0 0 -0.15" mass="2" fullinertia="0.008000001 0.008000001 0.008000001 0 0 0" />
            <geom type="capsule" size="0.03 0.105" pos="0 0 -0.15" quat="1 0 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
          </body>
          <inertial pos="0 0 0" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
        </body>
        <inertial pos="0 0 0" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
      </body>
      <body name="n14" pos="0 -0.1 -0.1" quat="1 0 0 0">
        <joint name="n14" pos="0 0 0" axis="0 1 0" range="-2 2" />
        <body name="n15" pos="0 0 0" quat="1 0 0 0">
          <joint name="n15" pos="0 0 0" axis="1 0 0" range="-2 2" />
          <body name="n16" pos="0 0 0" quat="1 0 0 0">
            <joint name="n16" pos="0 0 0" axis="0 0 1" range="-2 2" />
            <body name="n17" pos="0 0 -0.3" quat="1 0 0 0">
              <joint name="n17" pos="0 0 0" axis="0 1 0" range="0.05 2.4" />
              <body name="n18" pos="0 0 -0.3" quat="1 0 0 0">
                <joint name="n18" pos="0 0 0" axis="0 1 0" range="-1 1" />
                <body name="n19" pos="0 0 0" quat="1 0 0 0">
                  <joint name="n19" pos="0 0 0" axis="1 0 0" range="-0.4 0.4" />
                  <inertial pos="0 0 0" mass="0.6" fullinertia="0.002400001 0.002400001 0.002400001 0 0 0" />
                  <geom type="box" size="0.1 0.04 0.01" pos="0.03 0 -0.04" quat="1 0 0 0" contype="2" conaffinity="3" name="box-1" rgba="0.5 0.5 0.5 1" />
                  <geom type="capsule" size="0.04" fromto="-0.03 0 -0.01 0.09 0 -0.01" name="simgym_right_foot" group="3" contype="0" conaffinity="0" />
                </body>
                <inertial pos="0 0 0" mass="0.1" fullinertia="0.000400001 0.000400001 0.000400001 0 0 0" />
              </body>
              <inertial pos="0 0 -0.15" mass="2" fullinertia="0.008000001 0.008000001 0.008000001 0 0 0" />
              <geom type="capsule" size="0.03 0.105" pos="0 0 -0.15" quat="1 0 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
              <geom type="capsule" size="0.036" fromto="0 0 -0.045 0 0 -0.24" name="simgym_right_shin" group="3" contype="0" conaffinity="0" />
            </body>
            <inertial pos="0 0 -0.15" mass="2" fullinertia="0.008000001 0.008000001 0.008000001 0 0 0" />
            <geom type="capsule" size="0.03 0.105" pos="0 0 -0.15" quat="1 0 0 0" contype="2" conaffinity="3" rgba="0.5 0.5 0.5 1" />
          </body>
          <inertial pos="0 0 0" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
        </body>
        <inertial pos="0 0 0" mass="1" fullinertia="0.004000001 0.004000001 0.004000001 0 0 0" />
      </body>
      <inertial pos="0 0 0" mass="6" fullinertia="0.024000001 0.024000001 0.024000001 0 0 0" />
    </body>
  </worldbody>
  <contact>
    <exclude body1="n0" body2="n1" />
    <exclude body1="n0" body2="n10" />
    <exclude body1="n0" body2="n11" />
    <exclude body1="n0" body2="n14" />
    <exclude body1="n0" body2="n15" />
    <exclude body1="n0" body2="n16" />
    <exclude body1="n0" body2="n2" />
    <exclude body1="n0" body2="n20" />
    <exclude body1="n0" body2="n21" />
    <exclude body1="n0" body2="n3" />
    <exclude body1="n0" body2="n4" />
    <exclude body1="n0" body2="n5" />
    <exclude body1="n0" body2="n6" />
    <exclude body1="n1" body2="n10" />
    <exclude body1="n1" body2="n11" />
    <exclude body1="n1" body2="n14" />
    <exclude body1="n1" body2="n15" />
    <exclude body1="n1" body2="n16" />
    <exclude body1="n1" body2="n2" />
    <exclude body1="n1" body2="n20" />
    <exclude body1="n1" body2="n21" />
    <exclude body1="n1" body2="n3" />
    <exclude body1="n1" body2="n4" />
    <exclude body1="n1" body2="n5" />
    <exclude body1="n1" body2="n6" />
    <exclude body1="n10" body2="n11" />
    <exclude body1="n10" body2="n12" />
    <exclude body1="n10" body2="n13" />
    <exclude body1="n10" body2="n2" />
    <exclude body1="n10" body2="n3" />
    <exclude body1="n11" body2="n12" />
    <exclude body1="n11" body2="n13" />
    <exclude body1="n11" body2="n2" />
    <exclude body1="n11" body2="n3" />
    <exclude body1="n12" body2="n13" />
    <exclude body1="n14" body2="n15" />
    <exclude body1="n14" body2="n16" />
    <exclude body1="n14" body2="n17" />
    <exclude body1="n14" body2="n18" />
    <exclude body1="n14" body2="n19" />
    <exclude body1="n14" body2="n2" />
    <exclude body1="n14" body2="n3" />
    <exclude body1="n15" body2="n16" />
    <exclude body1="n15" body2="n17" />
    <exclude body1="n15" body2="n18" />
    <exclude body1="n15" body2="n19" />
    <exclude body1="n15" body2="n2" />
    <exclude body1="n15" body2="n3" />
    <exclude body1="n16" body2="n17" />
    <exclude body1="n16" body2="n18" />
    <exclude body1="n16" body2="n19" />
    <exclude body1="n16" body2="n2" />
    <exclude body1="n16" body2="n3" />
    <exclude body1="n17" body2="n18" />
    <exclude body1="n17" body2="n19" />
    <exclude body1="n18" body2="n19" />
    <exclude body1="n2" body2="n20" />
    <exclude body1="n2" body2="n21" />
    <exclude body1="n2" body2="n3" />
    <exclude body1="n2" body2="n4" />
    <exclude body1="n2" body2="n5" />
    <exclude body1="n2" body2="n6" />
    <exclude body1="n20" body2="n21" />
    <exclude body1="n20" body2="n22" />
    <exclude body1="n20" body2="n23" />
    <exclude body1="n20" body2="n3" />
    <exclude body1="n21" body2="n22" />
    <exclude body1="n21" body2="n23" />
    <exclude body1="n21" body2="n3" />
    <exclude body1="n22" body2="n23" />
    <exclude body1="n3" body2="n4" />
    <exclude body1="n3" body2="n5" />
    <exclude body1="n3" body2="n6" />
    <exclude body1="n4" body2="n5" />
    <exclude body1="n4" body2="n6" />
    <exclude body1="n4" body2="n7" />
    <exclude body1="n4" body2="n8" />
    <exclude body1="n4" body2="n9" />
    <exclude body1="n5" body2="n6" />
    <exclude body1="n5" body2="n7" />
    <exclude body1="n5" body2="n8" />
    <exclude body1="n5" body2="n9" />
    <exclude body1="n6" body2="n7" />
    <exclude body1="n6" body2="n8" />
    <exclude body1="n6" body2="n9" />
    <exclude body1="n7" body2="n8" />
    <exclude body1="n7" body2="n9" />
    <exclude body1="n8" body2="n9" />
  </contact>
</mujoco>
