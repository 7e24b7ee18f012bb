site_name: attnserve
site_description: Text classification that says which class, and why.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false  # so that a reader's browser asks no other host for anything
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [site.css]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - How to:
      - how-to/install.md
      - how-to/train-on-your-own-data.md
      - how-to/label-an-inbox.md
      - how-to/answer-several-questions.md
      - how-to/keep-off-topic-texts-out.md
      - how-to/reach-a-target-accuracy.md
      - how-to/explain-an-answer.md
      - how-to/correct-a-model.md
      - how-to/train-again.md
      - how-to/replace-an-llm.md
      - how-to/monitor-the-traffic.md
      - how-to/use-it-from-python.md
      - how-to/call-it-from-other-clients.md
      - how-to/run-it-in-production.md
      - how-to/deploy-on-a-gpu.md
  - Concepts:
      - concepts/glossary.md
      - concepts/measuring-accuracy.md
      - concepts/abstaining.md
      - concepts/explanations.md
      - concepts/reading-texts.md
      - concepts/training.md
      - concepts/networks.md
      - concepts/privacy.md
      - concepts/architecture.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - HTTP: reference/http.md
      - reference/data-files.md
      - reference/server.md
      - reference/model-file.md
      - benchmarks.md
