from math import isfinite, sin


def acceleration(angle):
    return -sin(angle)


def advance(angle, speed, seconds, step):
    """Velocity Verlet. Its energy stays true, but a coarse step lets the phase slip."""
    for _ in range(round(seconds / step)):
        speed += acceleration(angle) * step / 2
        angle += speed * step
        speed += acceleration(angle) * step / 2
    if not isfinite(speed) or abs(speed) > 2:
        raise FloatingPointError(f"the integration diverged at a step of {step}")
    return angle, speed
