name: Bug report
description: gpuleak missed a leak, accused healthy code, harmed a job, or failed
body:
  - type: textarea
    attributes:
      label: What happened, and what did you expect?
      description: Include the command. If the verdict is wrong, say how you know.
    validations:
      required: true
  - type: textarea
    attributes:
      label: The report
      description: >-
        Paste the output of `gpuleak report --format markdown --redact`. Read it first: it keeps
        function and file names. Leave this empty if there is no trace.
  - type: textarea
    attributes:
      label: The machine
      description: Paste the output of `gpuleak --version` and `gpuleak doctor`.
      render: text
    validations:
      required: true
  - type: textarea
    attributes:
      label: The log
      description: >-
        If something was not seen, run again with `GPULEAK_LOG=1` and attach `gpuleak.log`. It is not
        redacted. `gpuleak redact` makes a copy of the trace that you can attach too.
