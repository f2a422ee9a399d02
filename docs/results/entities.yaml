# `data` is a folder of your own copies: see ../results.md.
name: entities
description: A published tagger as it is, beside BERT-Tiny's learning curve on CoNLL-2003
kind: efficiency
task: tokens
data:
  conll:
    train: data/conll2003/train.txt.gz
    dev: data/conll2003/dev.txt.gz
    test: data/conll2003/test.txt.gz
    labels: {person: PER, location: LOC, organisation: ORG, misc: MISC}
id: [conll]
models:
  - {name: google/bert_uncased_L-2_H-128_A-2, methods: [finetune]}
  - {name: dslim/bert-base-NER, methods: [as_is]}
sizes: [256, 2048]
dev_limit: 500
