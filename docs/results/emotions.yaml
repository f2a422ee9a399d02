# `data` is a folder of your own copies: see ../results.md.
name: emotions
description: The 28 labels of GoEmotions, from a frozen sentence encoder
kind: efficiency
task: multilabel
data:
  emotions:
    train: data/goemotions/train.tsv.gz
    dev: data/goemotions/dev.tsv.gz
    test: data/goemotions/test.tsv.gz
    text: 1
    label: 2
id: [emotions]
models: [{name: sentence-transformers/all-MiniLM-L6-v2, methods: [linear_probe], train: {max_length: 40}}]
metric: macro_f1
sizes: [1024, 8192]
