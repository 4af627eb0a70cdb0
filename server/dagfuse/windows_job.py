"""Windows' way to end children with their parent. Elsewhere this module is empty."""

import sys

if sys.platform == "win32":
    import win32api
    import win32con
    import win32job

    JobError = win32api.error

    class Job:
        """Windows kills a job's processes, and theirs, when its last handle closes: ours, however we end."""

        def __init__(self) -> None:
            self._handle = win32job.CreateJobObject(None, "")
            limits = win32job.QueryInformationJobObject(self._handle, win32job.JobObjectExtendedLimitInformation)
            limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            win32job.SetInformationJobObject(self._handle, win32job.JobObjectExtendedLimitInformation, limits)

        def attach(self, pid: int) -> None:
            process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
            win32job.AssignProcessToJobObject(self._handle, process)

        def close(self) -> None:
            self._handle.Close()
