tasks:
  - id: layout
    prompt: Describe the layout of this repository in five lines.
  - id: tests
    timeout: 10m
    prompt: |
      Which kinds of test does it have?
      Say how each is run.
