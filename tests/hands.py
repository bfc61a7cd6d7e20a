"""A drawn hand that trained models take for one. As a program, it writes that to the file that is named."""

import sys

import cv2
import numpy as np

# Each finger's joints from its root, and its width.
FINGERS = [
    ([(225, 375), (180, 335), (150, 295), (124, 268)], 36),
    ([(216, 255), (203, 195), (196, 158), (191, 126)], 29),
    ([(252, 245), (252, 178), (252, 137), (252, 102)], 30),
    ([(285, 253), (297, 192), (304, 154), (309, 122)], 28),
    ([(313, 273), (336, 228), (349, 200), (360, 174)], 24),
]


def drawn_hand():
    """An open palm, as RGB of 512x512."""
    shape = np.zeros((512, 512), np.uint8)
    palm = [
        (203, 252),
        (252, 238),
        (300, 250),
        (326, 278),
        (322, 350),
        (302, 405),
        (308, 511),
        (214, 511),
        (218, 408),
        (198, 350),
    ]
    cv2.fillPoly(shape, [np.array(palm)], 255)
    for joints, width in FINGERS:
        for step in range(3):
            cv2.line(shape, joints[step], joints[step + 1], 255, width - 2 * step)
    shape = cv2.GaussianBlur(shape, (0, 0), 3) > 127
    depth = cv2.distanceTransform(shape.astype(np.uint8), cv2.DIST_L2, 5)
    shade = 0.62 + 0.38 * np.sqrt(np.minimum(depth / 14, 1))
    creases = np.zeros_like(shade)
    for joints, width in FINGERS:
        for x, y in joints[1:3]:
            cv2.line(creases, (x - width // 3, y), (x + width // 3, y), 1, 2)
    for line in (
        [(210, 290), (250, 320), (262, 385)],
        [(212, 285), (260, 300), (305, 325)],
        [(245, 272), (320, 295)],
    ):
        cv2.polylines(creases, [np.array(line)], False, 1, 2)
    skin = (shade - 0.25 * cv2.GaussianBlur(creases, (0, 0), 1.5))[..., None] * [232, 178, 150]
    cover = cv2.GaussianBlur(shape.astype(np.float32), (0, 0), 1)[..., None]
    return (cover * skin + (1 - cover) * np.array([70, 90, 110])).astype(np.uint8)


if __name__ == "__main__":
    cv2.imwrite(sys.argv[1], drawn_hand()[..., ::-1])
