# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Table 6, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-detectors
description: Diffusion against the field's detectors, on four ID sets
kind: detection
data:
  sst2: sst2
  imdb: imdb
  trec: trec
  20ng: 20ng
  mnli: mnli
  rte: rte
  wmt16: wmt16
  multi30k: multi30k
id: [sst2, imdb, trec, 20ng]
ood: [sst2, imdb, trec, 20ng, mnli, rte, wmt16, multi30k]
exclude: [[imdb, sst2]]  # Both are film reviews.
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
  - name: FacebookAI/roberta-large
    label: RoBERTa-Large classifier
    detectors:
      - cosine
      - msp
      - energy
      - {name: maha, pseudo_inverse: true}
      - {name: contrastive_maha, pseudo_inverse: true}
    train: {epochs: 10, learning_rate: 1.0e-5}  # Our choice: the paper quotes these rows.
detectors: [diffusion, {name: diffusion_maha, pseudo_inverse: true}, mlm]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
train: {steps: 80000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [700]
  lambda: [0.99]
  mix: raw  # Equation 16 as printed.
quote_paper: true
