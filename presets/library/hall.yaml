name: hall
description: A mobile phone in a reverberant hall, with a crowd.
device: mobile
room: hall
noise: babble
snr_db: 18
codec: g711-alaw
