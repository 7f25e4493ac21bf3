from django.core.files.storage import FileSystemStorage, Storage


class PathlessStorage(Storage):
    """Like an object store, it has no paths. Code that works on it works with a worker elsewhere."""

    def __init__(self):
        file_storage = FileSystemStorage()
        for name in ["_open", "_save", "delete", "exists", "listdir", "size", "get_modified_time"]:
            setattr(self, name, getattr(file_storage, name))
