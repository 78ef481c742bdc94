"""From a source of labelled images to seeded splits and `tf.data` batches."""
