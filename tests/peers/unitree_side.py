"""Unitree's own SDK, under the robot's Python. Its first argument names the job."""

import sys
import time

from unitree_sdk2py.core import channel
from unitree_sdk2py.idl.default import unitree_hg_msg_dds__LowCmd_
from unitree_sdk2py.idl.unitree_hg.msg.dds_ import LowCmd_, LowState_
from unitree_sdk2py.utils.crc import CRC

if sys.argv[1] == "crc":
    for line in sys.stdin:
        kind, data = line.split()
        print(
            CRC().Crc(
                (LowCmd_ if kind == "command" else LowState_).deserialize(bytes.fromhex(data))
            )
        )
else:
    channel.ChannelFactoryInitialize(int(sys.argv[2]), "lo")
    (states := channel.ChannelSubscriber("rt/lowstate", LowState_)).Init()
    if sys.argv[1] == "listen":
        (states := channel.ChannelSubscriber("rt/lowcmd", LowCmd_)).Init()
        command = states.Read(30)
        print(command.crc == CRC().Crc(command), command.motor_cmd[3].kp > 0, command.mode_machine)
        sys.exit()
    (commands := channel.ChannelPublisher("rt/lowcmd", LowCmd_)).Init()
    command = unitree_hg_msg_dds__LowCmd_()
    elbow = command.motor_cmd[18]
    elbow.mode, elbow.q, elbow.kp, elbow.kd = 1, -0.5, 60.0, 2.0
    for _ in range(300):
        state = states.Read(30)
        assert state.crc == CRC().Crc(state)
        command.mode_machine = state.mode_machine
        command.crc = CRC().Crc(command)
        commands.Write(command)
        time.sleep(0.002)
    print(state.motor_state[18].q)
