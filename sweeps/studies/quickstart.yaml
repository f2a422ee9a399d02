name: quickstart
description: Does a stronger model need fewer labels, and is it then more robust to typos?
kind: efficiency
data:
  # Rotten Tomatoes sentences (Pang and Lee 2005). For your own: {train: train.csv, test: test.csv}
  sentences: {source: demo-sentences, limit: 600, shifts: [typos]}
id: [sentences]
models:
  - name: google/bert_uncased_L-2_H-128_A-2
    label: BERT-Tiny
    methods: [finetune]
    # Leave this line out, and the search finds these. That takes a few minutes more.
    train: {learning_rate: 5.0e-4, steps: 200}
  - name: sentence-transformers/all-MiniLM-L6-v2
    label: MiniLM
    methods: [linear_probe]
sizes: [100, 400, 1200]
seeds: [0, 1, 2, 3]
dev_limit: 400
