from dataclasses import replace


def open_files(files):
    raise NotImplementedError


def with_group(faces, group):
    if group is None:
        return faces
    faces.attribute(group)
    return replace(faces, group=group)
