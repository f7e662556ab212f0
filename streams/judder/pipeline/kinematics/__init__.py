"""The kinematic model of a machine, which indicators, diagnosis and chart markers all read."""

from judder.pipeline.kinematics.compilation import compile_machine_kinematics, get_kinematics

__all__ = ["compile_machine_kinematics", "get_kinematics"]
