"""What Sluice raises. Each text is fit to show to a user."""


class Error(Exception):
    """Any failure of Sluice's."""


class FileError(Error, OSError):
    """A file or a stream cannot be read or written."""


class NotFoundError(FileError, FileNotFoundError):
    """A file, a catalogue model or an address is not there."""


class NotAllowedError(FileError, PermissionError):
    """There is no permission, or a login was refused."""


class ModelError(Error):
    """A model is damaged, unsupported, or not what its description says."""


class InputError(Error, ValueError):
    """An array, a picture, media or results cannot be used."""


class SettingError(Error, ValueError):
    """An option, a property, a launch line or a file of settings is wrong."""


class DeviceError(Error):
    """A device is absent, or has failed."""


# In the order of the library's causes.
BY_CAUSE = (
    Error,
    NotFoundError,
    NotAllowedError,
    FileError,
    FileError,
    FileError,
    ModelError,
    InputError,
    SettingError,
    DeviceError,
    DeviceError,
)
