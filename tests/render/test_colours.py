import cv2
import numpy as np

from tpmil.render.colours import class_colours, palette, value_colours


def test_thirty_classes_and_normal_tissue_all_look_different():
    colours = palette(list(class_colours([f"c{n}" for n in range(30)]).values()))
    lab = cv2.cvtColor(colours[None, :, :3].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    gaps = np.linalg.norm(lab[:, None] - lab, axis=2)
    # A difference of 2.3 is just noticeable side by side. Dots far apart need much more.
    assert gaps[np.triu_indices(31, 1)].min() > 20


def test_a_class_keeps_its_colour_and_no_other_value_takes_it():
    classes = class_colours(["LUAD", "LUSC"])
    *others, luad = value_colours(["LSCC", *map(str, range(80)), "luad"], classes)
    assert luad == classes["LUAD"]
    assert not set(others) & set(classes.values())
    assert len(set(others[:30])) == 30
