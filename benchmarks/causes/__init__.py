"""How often `dq why` names the right segment, and how long it takes."""
