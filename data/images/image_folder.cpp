#include "wick/data/image_folder.h"

#include "wick/data/images/folder_index.h"
#include "wick/data/images/image_files.h"

namespace wick::data {

ImageFolder::ImageFolder(const std::filesystem::path& root, const ImageFolderOptions& options)
    : ImageDataset(
          open_index(index_folder(Folder("ImageFolder", root, options.extensions), options.classes), options),
          options.transform) {}

std::filesystem::path ImageFolder::path(int64_t index) const { return name(index); }

}  // namespace wick::data
