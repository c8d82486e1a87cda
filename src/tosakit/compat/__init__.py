"""Stand-ins for Arm's reference model. To switch, change one line:

from tosakit import compat as tosa_reference_model
"""

from tosakit.compat.call import GraphStatus, ThreadingPolicy, run

__all__ = ["GraphStatus", "ThreadingPolicy", "run"]
