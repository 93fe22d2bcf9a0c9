"""Import Caffe nets as torch modules, without Caffe."""
