// Labels in CSV files and in the images' names.
#include "tests/data/labels/labelled.h"
#include "tests/fuzz/seed.h"

namespace wick::test {
namespace {

using data::WhichSplits;
using testing::ElementsAre;
using testing::HasSubstr;

struct LabelFile : LabelledTest {
  LabelFile() { add(numbered_images({"a.jpg", "b.jpg", "c d.png"})); }

  std::string with(const std::string& text, const data::OpenImagesOptions& options = {}) const {
    offer_seed("label_file", text);
    add({{"labels.csv", text}});
    return read(options);
  }
  void expect_refused(const std::string& text, const std::string& reason,
                      std::source_location where = std::source_location::current()) const {
    expect_error([&] { with(text); }, reason, where);
  }
  std::vector<std::string> classes() const { return data::open_images(dir / "set").train->classes(); }
};

std::string as_utf16(const std::string& latin1, bool is_big_endian) {
  std::string text = is_big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char letter : latin1)
    text += is_big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return text;
}

TEST_F(LabelFile, IsReadAsPeopleSaveIt) {
  for (const char* text : {
           "file,label\na.jpg,cat\nb.jpg,sea lion\nc d.png,cat\n",
           "a.jpg,cat\nb.jpg,sea lion\nc d.png,cat",
           "a\tcat\nb\tsea lion\nc d\tcat\n",
           "\xEF\xBB\xBFImage ID;Breed\r\na;cat\r\n;\r\n\r\nb;sea lion\r\nc d;cat\r\n",
           "Bild|Tier\nA.JPG | cat\nb.jpg | sea lion \nc d.png | cat\xC2\xA0\n",
           "sep=;\nMy pets, 2024\n\n\"name\";kind\n\"a.jpg\";\"cat\"\nb.jpg;\"sea lion\"\nc d;cat\n",
           ",label,age,path\n0,cat,3,./a.jpg\n1,sea lion,4,C:\\pets\\b.jpg\n2,cat,,/gone/set/c d.png\n",
           "cat,a.jpg\nsea lion,b.jpg\n# b.jpg was checked\ncat,c d.png\ncat,a.jpg\n",
           "id,cat,sea lion\na,1,0\nb,0.0,1.0\nid,cat,sea lion\nc d,TRUE,\n",
           "a.jpg\tcat\t0\t9\nb.jpg\tsea lion\t1\t8\nc d.png\tcat\t2\t7\n",
       }) {
    EXPECT_EQ(with(text), "1:cat 2:sea lion 3:cat") << text;
  }
  EXPECT_EQ(with("a.jpg 0\nb.jpg  1\n"), "1:0 2:1");
  const std::string accented = "a.jpg\tb\xE9lier\r\nb.jpg\tcat\r\n";
  for (const std::string& text : {accented, as_utf16(accented, false), as_utf16(accented, true)})
    EXPECT_EQ(with(text), "1:bélier 2:cat");
}

TEST_F(LabelFile, TakesAnAccentAsOneCharacterOrTwo) {
  const std::string one = "\xC3\xA9";
  const std::string two = "e\xCC\x81";
  EXPECT_EQ(with(fmt::format("a,b{}lier\nb,b{}lier\nc d,cat\n", one, two)), "1:bélier 2:bélier 3:cat");
  EXPECT_EQ(with(fmt::format("a,{}\n", one), {.images = {.classes = {"cat", two}}}), "1:" + two);
  add(numbered_images({"images/" + two + "/" + two + ".jpg", "images/" + one + "x/" + one + ".jpg"}));
  EXPECT_EQ(with(fmt::format("images/{0}/{0}.jpg,cat\nimages/{1}x/{1},dog\n", one, two),
                 {.labels = dir / "set/labels.csv"}),
            "1:cat 2:dog");
}

TEST_F(LabelFile, HasSeveralLabelsInACellOrAColumnForEach) {
  for (const char* text : {
           "file,labels\na.jpg,cat;dog\nb.jpg,\nc d.png,dog\n",
           "file,label\na.jpg,dog|cat\nb.jpg,\nc d.png,dog\n",
           "file,tags\na.jpg,cat dog\nb.jpg,\nc d.png,dog\n",
           "file,labels\na.jpg,\"['cat', 'dog']\"\nb.jpg,[]\nc d.png,['dog']\n",
           "file;cat;dog\na.jpg;1;1\nb.jpg;0;-1\nc d.png;no;yes\n",
       }) {
    EXPECT_EQ(with(text), "1:[cat+dog] 2:[] 3:[dog]") << text;
  }
  for (const char* text : {"a,\"cat, dog\"\nb,cat\nc d,dog\n", "a,cat dog\nb,cat\nc d,dog\n"})
    EXPECT_EQ(with(text), "1:[cat+dog] 2:[cat] 3:[dog]") << text;
  EXPECT_EQ(with("a,cat,dog\nb,cat\nc d,dog,cat\n"), "1:[cat+dog] 2:[cat] 3:[cat+dog]");
  EXPECT_EQ(with("id,target\na,16 2\nb,7\n"), "1:[2+16] 2:[7]");
  EXPECT_EQ(with("a,cat dog\n", {.images = {.classes = {"dog", "cat"}}}), "1:[dog+cat]");
}

TEST_F(LabelFile, KeepsANameOfSeveralWordsWhole) {
  EXPECT_EQ(with("file,labels\na,golden retriever\nb,flat retriever\n"),
            "1:golden retriever 2:flat retriever");
  EXPECT_EQ(with("a,\"tench, Tinca tinca\"\nb,goldfish\n"), "1:tench, Tinca tinca 2:goldfish");
  EXPECT_EQ(with("file,class\na,bull dog\nb,bull\nc d,dog\n"), "1:bull dog 2:bull 3:dog");
}

TEST_F(LabelFile, OrdersNumbersByValueAndColumnsAsTheyStand) {
  with("a,1.0E+01\nb,2.0\nc d,2\n");
  EXPECT_THAT(classes(), ElementsAre("2", "10"));
  with("file,zebra,ant,bee,notes\na,1,0,0,blurred\nb,0,1,0\n");
  EXPECT_THAT(classes(), ElementsAre("zebra", "ant", "bee"));
  EXPECT_THAT(data::open_images(dir / "set").train->describe(),
              HasSubstr("labelled by labels.csv; 1 other file ignored, such as c d.png"));
}

TEST_F(LabelFile, NamesTheLineOfEachMistake) {
  expect_refused("file,label\na.jpg,cat\n\ne.jpg,dog\nf.jpg,dog\n",
                 "labels.csv: line 4 lists \"e.jpg\", but there is no such image");
  expect_refused("e,cat\na,cat\nb,dog\n", "line 1 lists \"e\"");
  expect_refused("a.png,cat\nb.jpg,dog\n", "line 1 lists \"a.png\"");
  expect_refused("file,label\na,cat\nb,\n", "line 3 gives \"b\" no label");
  expect_refused("file,label\na,cat\nb,NA\n", "line 3 gives \"b\" no label");
  expect_refused("a,cat\nb,dog\na,dog\n", "a.jpg, which line 1 of labels.csv has with another label");
  expect_refused("file,label\na,cat\nb,cat,dog\n", "line 3 has 3 cells");
  expect_refused("file,cat,dog\na,1,0\nb,0,1\na,1,0\nc d,2,0\n", "line 5 has \"2\" under \"cat\"");
  for (const char* slip : {"B\xC3\xA9lier", "b\xC3\xA9lier.", "\xEF\xBD\x82\xC3\xA9lier"})
    expect_refused(fmt::format("a,b\xC3\xA9lier\nb,{}\n", slip), "differ only in");
  expect_refused("a,cat\nb,\"do\ng\"\n", "has a line break");
  expect_refused("file,label\na,1\nb,#REF!\n", "line 3 gives \"b\" no label");
  expect_refused("a,\"[0, 1, 0]\"\nb,\"[1, 0, 0]\"\n", "has a label twice");
  expect_refused("file,age,colour\na,3,red\nb,4,blue\n", "no column is clearly their labels");
  expect_refused("e.jpg,cat\n", "none of its first rows names an image");
  expect_refused("a,cat\nb,\"dog\n", "line 2 has a quote that is never closed");
}

TEST_F(LabelFile, IsNamedWhereThereAreSeveral) {
  add({{"breeds.tsv", "a\tpug\nb\tmanx\n"}, {"readme.txt", "Pets"}});
  expect_refused("a,dog\nb,cat\n", "name the one to use (--labels)");
  EXPECT_EQ(read({.labels = dir / "set/breeds.tsv"}), "1:pug 2:manx");
  EXPECT_EQ(read({}, "set/labels.csv"), "1:dog 2:cat");
  write_file(dir / "lists/far.csv", fmt::format("../set/a.jpg,dog\n{},cat\n", (dir / "set/b.jpg").string()));
  EXPECT_EQ(read({}, "lists/far.csv"), "1:dog 2:cat");
  write_file(dir / "labels.xlsx", zip({{"xl/workbook.xml", ""}}));
  expect_error([&] { read({.labels = dir / "labels.xlsx"}); }, "save its labels as CSV");
}

TEST_F(LabelFile, MayHaveAColumnOfSplits) {
  EXPECT_EQ(with("file,label,split\na,cat,train\nb,cat,Test\nc d,cat,valid\n"),
            "1:cat | val 3:cat | test 2:cat");
  EXPECT_EQ(with("file,kind,is_valid\na,cat,False\nb,cat,True\n"), "1:cat | val 2:cat");
  EXPECT_EQ(with("file,label,split\na,cat,train\nb,,test\n"), "1:cat");
  expect_refused("file,label,split\na,cat,train\nb,dog,val\n",
                 "b.jpg: its label \"dog\" is not among the classes");
  expect_refused("file,label,split\na,cat,train\na,cat,val\n", "in another split");
}

TEST_F(LabelFile, RefusesOrReadsEveryMutation) {
  EXPECT_GT(count_refused_mutations("file,tags,split\na.jpg,\"cat dog\",train\nb,['cat'],val\n",
                                    [&](const std::string& text) { with(text); }),
            50);
}

using Layouts = LabelledTest;

TEST_F(Layouts, AKaggleSetWithTheSameNamesInEachSplit) {
  add(numbered_images({"train/1.png", "train/2.png", "test/1.png", "test/2.png", "test/3.png"}));
  add({{"trainLabels.csv", "id,label\n1,1\n2,2\n"},
       {"sample_submission.csv", "id,label\n1,1\n"},
       {"test.csv", "id,age\n1,30\n"}});
  EXPECT_EQ(read(), "1:1 2:2");
  add({{"test.csv", "id,label\n2,1\n"}});
  EXPECT_EQ(read(), "1:1 2:2 | test 4:1");
  add({{"trainLabels.csv", "id,label\n1,1\n3,2\n"}});
  expect_error([&] { read(); }, "line 3 lists \"3\"");
}

TEST_F(Layouts, ALabelFileInEachSplit) {
  add(numbered_images({"pets/train/a.jpg", "pets/train/b.jpg", "pets/valid/a.jpg"}));
  add({{"pets/train/_classes.csv", "filename, cat, dog\na.jpg, 1, 1\nb.jpg, 0, 1\n"},
       {"pets/valid/_classes.csv", "filename, dog, cat\na.jpg, 0, 1\n"}});
  EXPECT_EQ(read(), "1:[cat+dog] 2:[dog] | val 3:[cat]");
}

TEST_F(Layouts, FoldersThatOnlyHoldImagesAreNoClasses) {
  add(numbered_images({"images_part_1/a.jpg", "images_part_2/b.jpg"}));
  add({{"metadata.csv", "lesion,image_id,dx,age\nx,a,nevus,40\ny,b,melanoma,50\n"}});
  EXPECT_EQ(read(), "1:nevus 2:melanoma");
}

TEST_F(Layouts, ClassFoldersComeBeforeAFileThatWasNotNamed) {
  add(numbered_images({"cat/a.jpg", "dog/a.jpg"}));
  add({{"breeds.csv", "cat/a.jpg,manx\ndog/a.jpg,pug\n"},
       {"val.csv", "cat/a.jpg,cat\n"},
       {"bare.csv", "a.jpg,pug\n"}});
  EXPECT_EQ(read(), "1:cat 2:dog");
  std::filesystem::remove(dir / "set/val.csv");
  EXPECT_EQ(read({.labels = dir / "set/breeds.csv"}), "1:manx 2:pug");
  expect_error([&] { read({.labels = dir / "set/bare.csv"}); }, "which could be");
}

TEST_F(Layouts, TinyImageNet) {
  Files files =
      numbered_images({"train/n01/images/n01_0.JPEG", "train/n02/images/n02_0.JPEG", "val/images/val_0.JPEG",
                       "val/images/val_1.JPEG", "test/images/test_0.JPEG"});
  files.insert(
      {{"train/n01/n01_boxes.txt", "n01_0.JPEG\t0\t10\t63\t58\n"},
       {"val/val_annotations.txt", "val_0.JPEG\tn02\t0\t32\t44\t62\nval_1.JPEG\tn01\t52\t55\t57\t59\n"},
       {"wnids.txt", "n02\nn01\n"},
       {"words.txt", "n01\tgoldfish, Carassius auratus\n"}});
  add(files);
  write_file(dir / "tiny.zip", zip(under("tiny-imagenet-200", files)));
  for (const char* path : {"set", "tiny.zip"}) EXPECT_EQ(read({}, path), "1:n01 2:n02 | val 3:n02 4:n01");
  EXPECT_EQ(read({{.classes = {"n01", "n02"}}, WhichSplits::scored}, "set/val"), " | val 3:n02 4:n01");
}

TEST_F(Layouts, ASetToScoreNeedsNoTrainingSplit) {
  add(numbered_images({"val/cat/a.jpg", "test/dog/a.jpg"}));
  EXPECT_EQ(read({{.classes = {"cat", "dog"}}, WhichSplits::scored}), " | val 1:cat | test 2:dog");
}

TEST_F(Layouts, LabelsInNamesAreReadWhenAskedFor) {
  add(numbered_images({"images/007_pug.png", "images/Abyssinian_3.jpg", "images/cat (2).JPG",
                       "images/cat.12.jpg", "images/great_dane_104.jpg", "images/pug7.jpg"}));
  for (const char* path : {"set", "set/images"}) {
    expect_error([&] { read({}, path); }, "(--labels-from-names)");
    EXPECT_EQ(read({.labels_from_names = true}, path), "1:pug 2:Abyssinian 3:cat 4:cat 5:great_dane 6:pug");
  }
  add(numbered_images({"images/12.jpg"}));
  expect_error([&] { read({.labels_from_names = true}); }, "12.jpg: its name is not a label and a number");
}

TEST_F(Layouts, ASplitWithoutLabelsInItsNamesIsLeftOut) {
  add(numbered_images({"train/cat.0.jpg", "train/dog.0.jpg", "val/dog.1.jpg", "test1/1.jpg"}));
  expect_error([&] { read(); }, "(--labels-from-names)");
  EXPECT_EQ(read({.labels_from_names = true}), "1:cat 2:dog | val 3:dog");
}

}  // namespace
}  // namespace wick::test
